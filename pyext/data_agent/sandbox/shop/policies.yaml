kind: search_service
name: shop.policies_search
grants: [head_office, europe_sales]
spec:
  description: The shop's rules on returns, shipping, warranty and discounts.
  table: shop.policies
  title_column: title
  text_columns: [body]
  attributes: [audience]
