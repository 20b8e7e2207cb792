display_information:
  name: Agents
  description: Your team's AI agents
features:
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: agents
    always_online: true
  slash_commands:
    - command: /agents
      description: Talk to the agents
      usage_hint: "help | ask NAME MESSAGE | agent | runs | cost | new | stop"
      should_escape: true
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:write
      - mpim:history
      - mpim:read
      - usergroups:read
      - users:read
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_home_opened
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
      - subteam_created
      - subteam_members_changed
      - subteam_updated
      - team_join
      - user_change
