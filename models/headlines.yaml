# Seven new headlines against the current one. Our own simulation, with true rates of 3% to 5.2%.
family: binomial
formula: clicks ~ 1
trials: views
by: headline
control: current
data:
  columns:
    headline: [current, shorter, longer, question, number, how-to, pun, quote]
    views: [2830, 3189, 3177, 2919, 2855, 2925, 2817, 3156]
    clicks: [97, 132, 109, 121, 131, 136, 94, 118]
methods: [exact]
