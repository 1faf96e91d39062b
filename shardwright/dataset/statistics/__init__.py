"""What the values of each feature are like: their number, range, mean, quantiles and commonest.

1. `collector` gathers the values of some records, and reduces them to a `summary.Summary`.
2. Summaries add up in any order. Each holds a sketch of bounded size for each feature: `numbers`
   or `texts`.
3. `stored` reads the sum that was published with a dataset.
4. `features` shows it to users, and `drift` compares two.
"""
