import sys


def read_marks(path):
    with open(path, encoding="utf-8") as file:
        return [int(line) for line in file if line.strip()]


def summary(marks):
    """The mean, the best mark, and how many passed."""


if __name__ == "__main__":
    print(summary(read_marks(sys.argv[1])))
