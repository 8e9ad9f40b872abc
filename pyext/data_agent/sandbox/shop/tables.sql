-- A small generated shop. Its figures come from arithmetic on row numbers, so they are the same everywhere.
CREATE SCHEMA shop;

CREATE TYPE shop.region AS ENUM ('Europe', 'North America', 'Asia');

CREATE TABLE shop.products (
  id integer PRIMARY KEY,
  name text NOT NULL UNIQUE,
  category text NOT NULL,
  price numeric(8, 2) NOT NULL
);
COMMENT ON COLUMN shop.products.category IS 'The type of product.';
INSERT INTO shop.products VALUES
  (1, 'Trail tent', 'Camping', 249), (2, 'Sleeping bag', 'Camping', 119), (3, 'Gas stove', 'Camping', 54.5),
  (4, 'Rain jacket', 'Clothing', 139), (5, 'Wool socks', 'Clothing', 16.9), (6, 'Fleece', 'Clothing', 69),
  (7, 'Hiking boots', 'Footwear', 179), (8, 'Sandals', 'Footwear', 59), (9, 'Head torch', 'Electronics', 34.9),
  (10, 'GPS watch', 'Electronics', 329), (11, 'Road atlas', 'Books', 24), (12, 'Field guide', 'Books', 18.5);

CREATE TABLE shop.customers (
  id integer PRIMARY KEY,
  name text NOT NULL,
  region shop.region NOT NULL
);
INSERT INTO shop.customers
SELECT n, 'Customer ' || n, (enum_range(NULL::shop.region))[1 + n % 5 % 3] FROM generate_series(1, 97) AS n;

CREATE TABLE shop.orders (
  id integer PRIMARY KEY,
  customer_id integer NOT NULL REFERENCES shop.customers,
  product_id integer NOT NULL REFERENCES shop.products,
  ordered_on date NOT NULL,
  quantity integer NOT NULL,
  amount numeric(10, 2) NOT NULL
);
COMMENT ON COLUMN shop.orders.amount IS 'Revenue of the order, in euros.';
INSERT INTO shop.orders
SELECT n, 1 + n * 31 % 97, product.id, date '2023-01-01' + n * 730 / 3001, quantity, quantity * product.price
FROM generate_series(1, 3000) AS n, LATERAL (SELECT 1 + n * n % 7 % 3) AS drawn (quantity), shop.products AS product
WHERE product.id = 1 + n * 17 % 101 % 12;

CREATE TABLE shop.refunds (
  order_id integer PRIMARY KEY REFERENCES shop.orders,
  amount numeric(10, 2) NOT NULL,
  reason text NOT NULL,
  refunded timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE shop.policies (
  id integer PRIMARY KEY,
  title text NOT NULL,
  audience text NOT NULL,
  body text NOT NULL
);
COMMENT ON TABLE shop.policies IS 'The shop''s rules, in prose.';
INSERT INTO shop.policies VALUES
  (1, 'Returns policy', 'customers',
   'You can return any unused item within 30 days of delivery. We pay for the postage, and refund the full price '
   'within five working days. Gas stoves that have been lit cannot be taken back.'),
  (2, 'Shipping', 'customers',
   'Orders leave the warehouse within two working days. Shipping is free above 75 euros, and costs 6 euros below that. '
   'Parcels take about three days within Europe, and up to ten to North America and Asia.'),
  (3, 'Warranty', 'customers',
   'Tents, boots and electronics have a warranty of two years against faults in material and making. '
   'We repair or replace a faulty item. Ordinary wear is not covered.'),
  (4, 'Price matching', 'customers',
   'If we lower a price within 14 days of your order, write to us and we pay back the difference.'),
  (5, 'Staff discount', 'staff',
   'Employees get 25 percent off everything except books, up to 2,000 euros of purchases a year.');

CREATE FUNCTION shop.look_up_order(order_id integer, OUT product text, OUT ordered_on date, OUT amount numeric)
LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT p.name, o.ordered_on, o.amount
  FROM shop.orders AS o JOIN shop.products AS p ON p.id = o.product_id WHERE o.id = order_id;
END;
COMMENT ON FUNCTION shop.look_up_order IS 'The product, date and amount of an order.';

CREATE FUNCTION shop.refund(order_id integer, reason text) RETURNS numeric LANGUAGE sql
BEGIN ATOMIC
  INSERT INTO shop.refunds (order_id, amount, reason)
  SELECT id, amount, reason FROM shop.orders WHERE id = order_id RETURNING amount;
END;
COMMENT ON FUNCTION shop.refund IS 'Refunds a whole order, and returns the amount.';

-- Head office sees every customer, order and policy. The European sales desk sees only its own.
GRANT USAGE ON SCHEMA shop TO head_office, europe_sales;
GRANT SELECT ON ALL TABLES IN SCHEMA shop TO head_office, europe_sales;
GRANT INSERT ON shop.refunds TO head_office;
ALTER TABLE shop.customers ENABLE ROW LEVEL SECURITY;
CREATE POLICY by_region ON shop.customers USING (current_user = 'head_office' OR region = 'Europe');
ALTER TABLE shop.orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY by_customer ON shop.orders USING (customer_id IN (SELECT id FROM shop.customers));
ALTER TABLE shop.refunds ENABLE ROW LEVEL SECURITY;
CREATE POLICY by_order ON shop.refunds USING (order_id IN (SELECT id FROM shop.orders));
ALTER TABLE shop.policies ENABLE ROW LEVEL SECURITY;
CREATE POLICY by_audience ON shop.policies USING (current_user = 'head_office' OR audience = 'customers');

ANALYZE shop.products, shop.customers, shop.orders;
