kind: agent
name: shop.analyst
grants: [head_office, europe_sales]
spec:
  description: Answers questions about the shop's sales.
  instructions:
    response: Answer in one or two sentences. Amounts are in euros.
  tools:
    - tool_spec: {type: sql, name: sales}
  tool_resources:
    sales:
      tables: [shop.*]
      verified_queries:
        - question: What is the total revenue for 2023?
          sql: SELECT sum(amount) AS revenue FROM orders WHERE extract(year FROM ordered_on) = 2023
        - question: What are some types of products?
          sql: SELECT DISTINCT category FROM products ORDER BY category
        - question: And for 2024?
          sql: SELECT sum(amount) AS revenue FROM orders WHERE extract(year FROM ordered_on) = 2024
