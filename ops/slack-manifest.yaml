# Paste this at api.slack.com/apps > Create New App > From a manifest. docs/guides/slack.md has the steps.
# For HTTP, set socket_mode_enabled to false and fill in the three addresses.
display_information:
  name: Interlock
  description: Approve what your agents are about to do.
features:
  bot_user:
    display_name: interlock
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /interlock
      description: List the requests that are waiting
      # url: https://HOST/slack/events
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - chat:write
      - commands
      - files:read
      - groups:history
      - im:history
      - usergroups:read
      - users:read
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
    # request_url: https://HOST/slack/events
  event_subscriptions:
    # request_url: https://HOST/slack/events
    bot_events:
      - app_mention
      - message.im
