import sys


def read_marks(path):
    with open(path, encoding="utf-8") as file:
        return [int(line) for line in file if line.strip()]


def summary(marks):
    total = 0
    best = marks[0]
    passed = 0
    for mark in marks:
        total += mark
        if mark > best:
            best = mark
        if mark >= 50:
            passed += 1
    return total / len(marks), best, passed


if __name__ == "__main__":
    print(summary(read_marks(sys.argv[1])))
