def split_bill(cents, people):
    """Each person's share, in cents."""
    return [cents // people] * people


def format_cents(cents):
    return f"{cents // 100}.{cents % 100:02}"
