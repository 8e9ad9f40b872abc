# Model-labelled questions, each with the tables that it needs. Work on the ranking with these: Defog's questions are
# only for checking it. A set is over a public sample, or over its own `tables`, named in styles that real schemas have.
chinook:
  questions:
    Which artists have the most albums?: artist album
    What is the revenue for each genre?: genre track invoice_line
    Which customers spent the most in 2023?: customer invoice
    Which employee supports the most customers?: employee customer
    How many tracks are in each playlist?: playlist playlist_track
    What are the total sales by billing country?: invoice
    Which composer's work sold best?: track invoice_line
    Which artist earned the most from invoices?: artist album track invoice_line
    What is the average length of a track for each media type?: track media_type
    Who reports to the sales manager?: employee
    Which genres do customers in Brazil buy?: genre track invoice_line invoice customer
    How many customers are there in each city?: customer
    Return the name, email and total amount spent of the top 5 customers, ordered by amount descending.: customer invoice
    For each month of last year, return the month, the number of invoices and the average total.: invoice
pagila:
  questions:
    Which actors appear in the most films?: actor film_actor
    What is the average rental rate for each category?: film film_category category
    Total payments by month: payment
    Which countries have the most customers?: country city address customer
    Which films were never rented?: film inventory rental
    How much did each staff member take in payments?: staff payment
    How many copies does each store hold?: inventory
    Which languages are the films in?: film language
    Which customers have not returned a rental?: customer rental
    List the addresses of the stores: store address
    What is the total payment amount and count for active customers, by first and last name?: customer payment
no_keys:
  tables: >
    player (pid int, name text, born date, tid int); team (tid int, name text, city text, founded int);
    game (gid int, home int, away int, played date, vid int); venue (vid int, name text, capacity int, city text);
    scores (gid int, pid int, minute int); coach (cid int, name text, tid int); sponsor (sid int, name text);
    team_sponsor (tid int, sid int, amount numeric); transfer (pid int, tid int, fee numeric, year int)
  questions:
    Which player has the highest number of goals?: player scores
    What is the total amount that each team gets, by team name?: team team_sponsor
    Which venues have an above-average capacity?: venue
    What are the names of the players who played at the venue "Riverside"?: player scores game venue
    Which coaches work in the city of Leeds?: coach team
    What is the ratio of the number of players to the number of coaches in each team?: player coach team
    What is the average fee per year?: transfer
    Which sponsors pay for a player born after 2000?: sponsor team_sponsor player
    How many teams are there in each city, ordered from highest to lowest?: team
glued:
  tables: >
    tblclient (clientno int PRIMARY KEY, clientname text, clientcountry text, clientstatus text, joindate date);
    tblloan (loanno int PRIMARY KEY, loanclientno int, loanamt numeric, loanrate numeric, loanstatus text, loanstart date, loanbranchno int);
    tblrepay (repayno int PRIMARY KEY, repayloanno int, repayamt numeric, repaydate date, repaylate boolean);
    tblbranch (branchno int PRIMARY KEY, branchname text, branchcity text, branchstate text);
    tblofficer (offno int PRIMARY KEY, offname text, offbranchno int, offhired date)
  questions:
    Return the top 5 clients by total loan amount, with their names.: tblclient tblloan
    How many repayments were late in each month of the last 6 months?: tblrepay
    Which countries have the most active clients?: tblclient
    What is the average interest rate by branch state?: tblloan tblbranch
    Return the client id, name and number of late repayments for each client.: tblclient tblloan tblrepay
    How many officers were hired in each city?: tblofficer tblbranch
    What is the ALR for each client status? ALR = average loan rate, over the last 30 days. Truncate dates to the day.: tblclient tblloan
    Which clients have borrowed nothing?: tblclient tblloan
application:
  tables: >
    members (id int PRIMARY KEY, username text, email text, country text, status text, created_at timestamp, last_login_at timestamp);
    gyms (id int PRIMARY KEY, name text, city text, state text, category text, rating real, created_at timestamp);
    trainers (id int PRIMARY KEY, first_name text, last_name text, email text, phone text, hire_date date, gym_id int REFERENCES gyms);
    classes (id int PRIMARY KEY, title text, trainer_id int REFERENCES trainers, starts_at timestamp, capacity int, price numeric);
    bookings (id int PRIMARY KEY, member_id int, class_id int, status text, created_at timestamp);
    charges (id int PRIMARY KEY, payer_member_id int, promo_id int, amount numeric, type text, status text, description text, created_at timestamp);
    promos (id int PRIMARY KEY, code text, gym_id int, start_date date, end_date date, discount numeric);
    alerts (id int PRIMARY KEY, member_id int, message text, type text, status text, created_at timestamp);
    app_sessions (member_id int, started_at timestamp, ended_at timestamp, device_type text)
  questions:
    What is the total amount of successful charges by type for each week of last month?: charges
    Which trainers brought in the most revenue? Return first name, last name and total.: trainers classes bookings
    How many unread alerts were sent to members in the US?: alerts members
    What is the average session duration in seconds for each device type?: app_sessions
    For each promo code, return the number of redemptions and the total amount.: promos charges
    Which city has the highest average rating?: gyms
    What is the MAM for the past 2 months? MAM = monthly active members, who are those with a successful charge.: charges
    How many bookings were cancelled per class title?: bookings classes
    Return the username and total spend of the 3 members who spent the most.: members charges
    Which state has the most trainers?: gyms trainers
    List the emails of people who signed up this year and never booked a class.: members bookings
reference:
  tables: >
    nation (nation_name text, population bigint, area real, capital text, continent text);
    town (town_name text, population bigint, nation_name text); volcano (volcano_name text, height int, nation_name text);
    island (island_name text, area real, nation_name text, sea text); neighbours (nation_name text, other text);
    speaks (nation_name text, language text, share real)
  questions:
    Which countries have the largest population?: nation
    What is the total area of the islands of each continent?: island nation
    Which languages are spoken where there are volcanoes?: speaks volcano
    What is the ratio of the capital's population to the nation's?: nation town
    How many cities have a population over a million?: town
    Which nations border the most others?: neighbours
    What is the average height for each continent?: volcano nation
