import runpy
import sys

try:
    BILLS = runpy.run_path("bills.py")
except SystemExit:
    sys.exit("bills.py exits when it is imported")
CASES = [(cents, people) for cents in (0, 1, 99, 1000, 12347) for people in (1, 2, 3, 7, 150)]


def adds_up():
    return all(sum(BILLS["split_bill"](cents, people)) == cents for cents, people in CASES)


def is_fair():
    return all(
        list(BILLS["split_bill"](cents, people))
        == [(cents + people - 1 - n) // people for n in range(people)]
        for cents, people in CASES
    )


def refuses_nobody():
    for people in (0, -2):
        try:
            BILLS["split_bill"](500, people)
        except ValueError:
            continue
        return False
    return True


def still_formats():
    return [BILLS["format_cents"](cents) for cents in (5, 1230)] == ["0.05", "12.30"]


sys.exit(0 if globals()[sys.argv[1]]() else "the result is wrong")
