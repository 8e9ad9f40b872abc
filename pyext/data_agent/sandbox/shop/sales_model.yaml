kind: semantic_model
name: shop.sales
spec:
  description: The orders of an outdoor shop. Amounts are in euros.
  tables:
    - name: orders
      synonyms: [purchases]
      base_table: {schema: shop, table: orders}
      primary_key: {columns: [id]}
      time_dimensions:
        - {name: ordered_on, synonyms: [order date, date]}
      facts:
        - {name: amount, description: What one order brought in., synonyms: [order value]}
        - {name: quantity, default_aggregation: sum}
      metrics:
        - {name: revenue, expr: sum(amount), synonyms: [sales, turnover], description: Before refunds.}
        - {name: units_sold, expr: sum(quantity), synonyms: [units, items sold]}
        - {name: order_count, expr: count(*), synonyms: [orders]}
        - {name: average_order_value, expr: "round(avg(amount), 2)"}
        - {name: buyers, expr: count(DISTINCT customer_id), synonyms: [active customers]}
      filters:
        - {name: large_orders, expr: amount >= 500}
    - name: products
      base_table: {schema: shop, table: products}
      primary_key: {columns: [id]}
      dimensions:
        - {name: product, expr: name, unique: true, synonyms: [product name]}
        - {name: category, synonyms: [type], sample_values: [Camping, Clothing, Footwear, Electronics, Books]}
      facts:
        - {name: price, description: The list price of one unit.}
    - name: customers
      base_table: {schema: shop, table: customers}
      primary_key: {columns: [id]}
      dimensions:
        - {name: customer_name, expr: name}
        - {name: region, sample_values: [Europe, North America, Asia]}
    - name: refunds
      base_table: {schema: shop, table: refunds}
      primary_key: {columns: [order_id]}
      dimensions:
        - {name: reason}
      time_dimensions:
        - {name: refunded_at, expr: refunded, synonyms: [refund date]}
      metrics:
        - {name: refunded_amount, expr: "coalesce(sum(amount), 0)", synonyms: [amount refunded]}
  relationships:
    - name: order_product
      left_table: orders
      right_table: products
      relationship_columns: [{left_column: product_id, right_column: id}]
    - name: order_customer
      left_table: orders
      right_table: customers
      relationship_columns: [{left_column: customer_id, right_column: id}]
    - name: refund_order
      left_table: refunds
      right_table: orders
      relationship_columns: [{left_column: order_id, right_column: id}]
  metrics:
    - {name: net_revenue, expr: orders.revenue - refunds.refunded_amount, description: After refunds.}
