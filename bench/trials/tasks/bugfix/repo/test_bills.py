import unittest

from bills import split_bill


class SplitBill(unittest.TestCase):
    def test_an_even_bill(self):
        assert split_bill(900, 3) == [300, 300, 300]

    def test_no_cent_is_lost(self):
        assert split_bill(1000, 3) == [334, 333, 333]


if __name__ == "__main__":
    unittest.main()
