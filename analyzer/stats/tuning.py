"""Every constant of the method that was chosen rather than derived, with its reason.

They were set on simulated teams. `python -m tests.benchmarks.ablation` switches off each mechanism that weighs the
evidence and shows what it earns, and tests/analyzer/stats/test_error_rates.py guards the rates that they give. Three
matter only in histories that those teams seldom have, and each has a test of such a history: OWN_STEP, STEP_CHANCE and
the reverts.
"""

# Which of main's runs describe it now (`regime`, `reverts`)
OUTLIER = 4.0  # standard deviations from the runs on both sides
NEIGHBOURS = 3  # runs on each side; their median is not moved by a second outlier
STEP_UP = 4.0  # standard errors between the runs before and after
STEP_DOWN = 3.5  # lower, because a fall that goes unseen is blamed on the next candidate
OWN_STEP = 3.5  # standard errors, from which a scenario has moved by itself
OWN_GAP = 0.4  # in score: a smaller move of one scenario is left to its own posterior
FEW_MOVED = 0.25  # of the scenarios may move by themselves before the suite has
DIP_RUNS = 40  # an older dip has little weight in what main is now
REVERTED = 0.5  # the odds that a drop ends after one run, against its lasting; they fall as it goes on
CAME_BACK = 4.0  # the odds against a lasting drop that a dip needs: one lucky run must not get the next change blamed
WORTH_A_SEARCH = 5.0  # the log Bayes factor that some scenario's worst stretch must reach
WORTH_A_LOOK = 3.5  # and that which brings a scenario into the search
MOST_DIPS = 3  # of one scenario, or of the suite
MOST_ACCIDENTS = 2  # runs in which scenarios dip for that run alone; more are how this suite's trials correlate
MOST_PRECISION = 25  # the passes or fails that one graded score may be worth
LEAST_DIP = 0.1  # in a scenario's score

# Each scenario's pass rate (`rates`, `correlation`)
USUAL_HAZARD = 0.002  # the chance that a merge changes a given scenario
USUAL_HAZARD_WEIGHT = 4.0  # in scenarios
THIN_RECORDS = 0.4  # of the prior is kept flat at one trial a scenario, which cannot show how flaky a suite is
MOST_SCENARIOS = 100  # no shape is exactly right, so a larger suite is not allowed to be surer of one
SHAPE_WEIGHT = 8.0  # in scenarios, against the suite's own records
# A suite's rates follow a beta distribution, with these two shapes:
LOW_SHAPES = {0.1: 0.25, 0.3: 0.25, 1.0: 0.2, 3.0: 0.2, 10.0: 0.1}
HIGH_SHAPES = {0.04: 0.2, 0.12: 0.25, 0.35: 0.25, 1.0: 0.2, 3.0: 0.1}  # each value with its prior probability
STEADY_SHARES = {0.0: 0.5, 0.6: 0.5}  # the share of scenarios that always pass
CEILINGS = {1.0: 0.8, 0.98: 0.1, 0.94: 0.06, 0.86: 0.04}  # what errors that can hit any trial leave of the rates
# Of trials within a run, each with its prior probability:
CORRELATIONS = {
    0.0: 0.74,
    0.015: 0.11,
    0.04: 0.06,
    0.08: 0.04,
    0.13: 0.025,
    0.2: 0.015,
    0.3: 0.006,
    0.5: 0.003,
    0.9: 0.001,
}
CORRELATION_QUANTILE = 0.75  # the quantile of the posterior that is used
MANY_TRIALS = 5  # from here on, correlation that main's history is too thin to show could decide a verdict

# How whole runs move (`run_effects`, `losses`, `costs`)
# Sizes in log-odds, each with its prior probability:
RUN_EFFECTS = {0.0: 0.5, 0.1: 0.05, 0.2: 0.1, 0.35: 0.2, 0.55: 0.12, 0.9: 0.03, 1.5: 0.003, 3.0: 1e-4, 8.0: 1e-5}
MOVE = 0.8  # the standard deviation of a step or a slide
TAIL = 5  # degrees of freedom of a run's effect: bad days are commoner than a normal curve allows
STEP_CHANCE = 0.01  # that a given merge moved the whole suite
SLIDE_CHANCE = 0.02  # of a slide of each length
STEP_RUNS = 40  # an older step has little weight in what main is now
SLIDE_RUNS = (6, 16, 48)  # the lengths of a slide
BAD_DAYS = 0.1  # the prior odds that each run has a loss of its own
HALF_WEIGHT_RATE = 0.04  # the fail rate at which a scenario counts half
LOSS_QUANTILE = 0.95  # the quantile of the next run's loss that is allowed for
COST_RUN_EFFECT = 0.05  # of a whole run, before main's history says otherwise
COST_RUN_EFFECT_WEIGHT = 2  # in runs
# With no limit set, a rise is mentioned when its whole interval is above this. Latency moves with the machine too.
CLEAR_RISES = {"cost_usd": 0.1, "tokens": 0.1, "latency_ms": 0.25}
LEAST_LATENCY_RISE_MS = 50  # less is a busy machine's doing

# Graded scores (`graded`, `means`)
SUITE_WEIGHT = 8.0  # degrees of freedom that the suite's variance lends to each scenario
LEAST_SD = 0.01  # so that a score which never varied is not taken for exact
UNKNOWN_SD = 0.15  # the least that is assumed when no scenario was tried twice
FAR = 2.0  # standard deviations under its usual score, from which a trial fails
LEAST_FAR = 0.08  # and the least drop in score that does
LUCKY_MARKS = 0.15  # the prior share of a graded evaluator's scenarios whose pass rate may be anything
BEYOND_MAIN = 3  # trials that a graded scenario counts for beyond the number that main has
WINSOR = 3.0  # standard deviations, at which one trial's shortfall is capped
MOST_WEIGHT = 2.0  # of a scenario, against one with the suite's variance
SD_PER_LOG_ODDS = 0.4  # puts a graded run's effect on the scale of a pass/fail one
FULL_MARKS = 0.975  # where main has only ever scored 0 and 1, anything short of this is a fail
PARTIAL_SHARE = 0.02  # of main's scores must be partial before each scenario gets marks of its own
FULLY_GRADED = 0.05  # the share of scores between 0 and 1 at which the mean gets all its weight; less gets less

# Which regressions are looked for (`kinds` lists them with their weights)
GRADED_SHARE = 0.65  # of a graded evaluator's weight goes to drops in its mean
VISIBLE_DROP = 0.005  # the suite as a whole is never blamed unless its plain mean fell by this much
USUAL_DROP = 1 / 16  # slips are weighted by how near to this they bring the suite's mean
STEADINESS = 20  # a loss matters most in a scenario that would pass this many trials in a row

# The verdict (`decision`, `missing`)
SECOND_LOOK = 0.6  # further trials clear most harmless runs in doubt, so the rest may use so much more of the budget
FAIL_SHARE = 0.6  # of the fail budget is used, because a run that is still in doubt gets a second look
FAIL_FACTOR = 0.2  # over the fail budget: the Bayes factor that a fail needs too
BROAD_SHARE = 0.1  # of the evidence on the whole suite counts towards a fail: it may be a worse day than main has had
SUSPECT = 5.0  # the likelihood ratio at which a scenario is listed
LIKELY = 20.0  # the odds at which it is blamed
FEW_BROKEN = 0.1  # of the scenarios, or three: as many as may break in a trade-off
LOSS_ALARMS = 0.005  # of each test, shared among all that it is applied to (Bonferroni)
SCATTERED = 0.02  # the share of its scores that an evaluator may lose here and there, whatever main does
LOSS_DOUBT = 0.05  # the chance under which a scenario's losses are worth more trials

# What a stopped change lost and gained (`moves`)
FALSE_MOVES = 0.05  # the chance that any unchanged scenario is listed as a gain, and likewise as a loss
LEAST_MOVE = 0.1  # in a scenario's score
LEAST_MOVE_TRIALS = 3  # with fewer, the interval of a rate is too narrow to go by
DOUBTFUL_MOVE = 0.2  # an apparent move of this size gets trials until it is clear or gone
AS_MUCH = 0.8  # gains of this share of the losses count as equal, since neither is known more closely

# Further trials (`plan`)
TRIAL_PRICE = 0.0097  # the doubt that one more trial must settle, in a suite of one scenario
SCALE = 0.7  # a larger suite gets more trials in all, but fewer a scenario: 1 would be the same number each
ROUND_PRICE = 0.004  # and that a round must settle on top
TOUCHED_TRIALS = 6  # at least, where a tenth of the suite is touched: a halved scenario then shows 98 times in 100
STEADY_SCORE = 0.95  # on main, from which a touched scenario gets those
OPENING = 2.5  # times the price in the first round, since what it shows may make further trials needless
LAST_ROUNDS = {1: 0.3, 2: 0.8}  # times the price with so few rounds left, since there is less chance to follow up
EVEN_ODDS = 1.1  # the Bayes factor at which a regression is as likely as none

# Where main changed level (`levels`, `trend`, `steps`)
SLIDE_MARGIN = 4.0  # in squared standard errors: how much better than a step a slide must fit
ALARM_SHARES = (0.45, 0.15, 0.4)  # of the false alarms go to the suite's mean, the tags and the scenarios
LEAST_DISPERSION = (0.03, 0.25)  # of a graded trial against a pass or fail: over many runs, and over a few
RECOVERED = 100.0  # the likelihood ratio at which a series that fell counts as back
PLAUSIBLE = 3.0  # a change may lie at any run whose log likelihood is within this of the best
MOST_STEPS = 12  # rounds of splitting
LEAST_TAG_RUNS = 3  # on each side of a tag's step, so that a bad day is none
TAG_CAUTION = 1.5  # times a tag's variance, which a short history understates
