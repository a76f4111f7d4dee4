import sys


def read_marks(path):
    with open(path, encoding="utf-8") as file:
        return [int(line) for line in file if line.strip()]


def summary(marks):
    ordered = sorted(marks, reverse=True)
    count = 0
    while count < len(ordered) and ordered[count] > 49:
        count += 1
    mean = sum(mark / len(ordered) for mark in ordered)
    return mean, ordered[0], count


if __name__ == "__main__":
    print(summary(read_marks(sys.argv[1])))
