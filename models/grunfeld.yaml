# Investment by 11 firms over 20 years. Each firm has its own level and its own response to its
# market value, and each year moves all the firms together. Real data (see data/README.md).
family: gaussian
formula: log(invest) ~ center(log(value)) + (center(log(value)) | firm) + (1 | year)
data: data/grunfeld.csv
