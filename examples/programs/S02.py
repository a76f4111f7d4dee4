import sys


def read_marks(path):
    with open(path, encoding="utf-8") as file:
        return [int(line) for line in file if line.strip()]


def summary(marks):
    passing = [mark for mark in marks if mark >= 50]
    return sum(marks) / len(marks), max(marks), len(passing)


if __name__ == "__main__":
    print(summary(read_marks(sys.argv[1])))
