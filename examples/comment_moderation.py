"""Comment moderation: score how abusive a comment is, and almost never accuse a harmless one.

Most comments deserve the score 0. A slightly wrong score for an abusive comment costs little, but any score at all
for a harmless one silences its author. The data is generated: no real comment or person is behind it.

    python examples/comment_moderation.py
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from dask_rrelu import ReliableRegressor, evaluate, make_report

FORUMS = {"cooking": -0.4, "gardening": -0.6, "gaming": 0.3, "politics": 0.6, "sport": 0.1}  # how heated each is


def comments(n_comments, seed):
    """Embeddings of comments, and a table of their authors, forums and scores. Authors write about four each."""
    rng = np.random.default_rng(seed)
    n_authors = n_comments // 4
    author = rng.integers(n_authors, size=n_comments)
    forum = rng.integers(len(FORUMS), size=n_authors)[author]
    traits = 0.5 * rng.normal(size=(n_authors, 16))[author] + rng.normal(size=(n_comments, 16))
    traits[:, 0] += np.array(list(FORUMS.values()))[forum]
    insult, threat, joking = traits[:, :3].T
    abuse = np.maximum(insult - 0.6 * joking.clip(min=0), threat - 0.5) + rng.normal(0, 0.25, n_comments)
    score = (0.5 * (abuse - 1.1)).clip(0, 1)
    embeddings = traits @ np.random.default_rng(0).normal(size=(16, 32))  # no one column means anything
    return embeddings, pd.DataFrame(
        {"author": [f"user {i}" for i in author], "forum": np.array(list(FORUMS))[forum], "score": score}
    )


def main(n_comments=30_000):
    (X, train), (X_new, new) = comments(n_comments, seed=1), comments(n_comments, seed=2)

    # An author's comments resemble each other, so the certificate must count authors and not comments.
    model = ReliableRegressor(fpr=0.02, random_state=0).fit(X, train.score, groups=train.author)
    print(model.summary())
    report = make_report(model, X_new, new.score, groups=new.author, by=new.forum)
    report.save("comment_moderation.html", title="Comment moderation, on generated data")
    result = report.evaluation
    print(f"Flagged {result.false_positive_rate.value:.1%} of harmless and {result.recall:.0%} of abusive comments.")

    # The rate is certified for all forums together. Heated ones have more close calls.
    _, axes = plt.subplots(1, 3, figsize=(15, 4.2), layout="constrained")
    for name, ax in zip(["scores", "trade_off", "segments"], axes, strict=True):
        report.plot(name, ax)
    plt.savefig("comment_moderation.png")

    # Hiding a comment unseen calls for a stricter rate. That needs fresh harmless comments, but no new fit.
    X_fresh, fresh = comments(n_comments, seed=3)
    harmless = fresh.score == 0
    model.calibrate(X_fresh[harmless], fresh.score[harmless], fpr=0.005, groups=fresh.author[harmless])
    strict = evaluate(model, X_new, new.score, groups=new.author)
    print(f"At 0.5%: {strict.false_positive_rate.value:.2%} of harmless and {strict.recall:.0%} of abusive comments.")
    return result, strict


if __name__ == "__main__":
    main()
