"""What a gateway tells its operator: metrics, spans and log lines. None names an owner or holds a message."""
