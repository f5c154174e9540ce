def split_bill(cents, people):
    """Each person's share, in cents."""
    if people < 1:
        raise ValueError("a bill needs at least one person")
    share, left = divmod(cents, people)
    return [share + (number < left) for number in range(people)]


def format_cents(cents):
    return f"{cents // 100}.{cents % 100:02}"
