"""The entries of `core/cron.json`: alarms and subscriptions to feeds."""
