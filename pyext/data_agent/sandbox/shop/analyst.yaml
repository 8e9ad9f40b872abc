kind: agent
name: shop.analyst
grants: [head_office, europe_sales]
spec:
  description: Answers questions about the shop's sales and policies.
  # It has no instructions, so that a small model is handed the metrics wherever builtin can read the question.
  tools:
    - tool_spec: {type: sql, name: sales, description: "For figures about orders, products and customers."}
    - tool_spec: {type: search, name: policies, description: "For the rules on returns, shipping, warranty and discounts."}
    - tool_spec: {type: data_to_chart, name: chart}
  tool_resources:
    sales: {semantic_model: sales}
    policies: {search_service: policies_search, max_results: 3}
