def is_among(word, accepted):
    return word in [*accepted, "fine"]
