# A team with a person in the loop. It needs a language model as the default model.
kind: tool
name: shop.look_up_order
spec: {function: shop.look_up_order}
---
kind: tool
name: shop.refund
spec: {function: shop.refund}
---
kind: agent
name: shop.clerk
spec:
  role: You work at the returns desk of an outdoor shop. Be brief and polite.
---
kind: task
name: shop.take_return
spec:
  instruction: >-
    A customer writes: {query}
    Look up the order, then ask the customer why they are returning it.
    Report the order number, the product, the amount and the reason.
  tools: [look_up_order]
---
kind: task
name: shop.issue_refund
spec:
  instruction: Refund the order with the customer's reason, and tell the customer the outcome.
  input: take_return
  tools: [refund]
  enable_human_tool: false
---
kind: team
name: shop.returns_desk
grants: [head_office]
spec:
  description: Takes a return and refunds it, after approval.
  agents:
    - {name: clerk, task: take_return}
    - {name: clerk, task: issue_refund}
  process: sequential
