# Rules for deploy_bot.py. They add to the policies in its code, and change without a deploy:
#   interlock rules apply examples/deploy_bot.rules.yaml
rules:
  # To freeze a service, add it to the list. Requests that are open close, and no override beats it.
  - name: freeze
    when: tool == "deploy" && args.environment == "production" && args.service in ["payments"]
    deny: This service is frozen in production. Staging is open.

  - name: databases
    when: tool == "deploy" && args.service.endsWith("-db")
    approval:
      approvers: ["*"]
      require_note: true
      break_glass: ["group:oncall"]

tests:
  - call: {tool: deploy, args: {service: payments, environment: production}}
    expect: deny
  - call: {tool: deploy, args: {service: payments, environment: staging}}
    expect: none
  - call: {tool: deploy, args: {service: orders-db, environment: staging}}
    expect: approval
