"""One model of cards, messages, tasks and errors, shared by every dialect.

Nothing here touches a socket or a clock: times and ids arrive as arguments.
"""
