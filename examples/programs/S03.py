import sys


def read_marks(path):
    with open(path, encoding="utf-8") as file:
        return [int(line) for line in file if line.strip()]


def summary(values):
    # Running figures, updated in one pass.
    acc = 0
    top = values[0]
    ok = 0

    for v in values:
        acc += v
        if v > top:  # a new record
            top = v
        if v >= 50:
            ok += 1

    return acc / len(values), top, ok


if __name__ == "__main__":
    print(summary(read_marks(sys.argv[1])))
