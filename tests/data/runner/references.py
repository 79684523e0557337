def scale(x, factor):
    return {"y": x * factor}


def misnamed(x):
    return {"z": x}


def raises(x):
    raise ValueError("no such answer")
