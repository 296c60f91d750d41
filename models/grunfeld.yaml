# Investment by 11 firms over 20 years. Each firm has its own level in 1945 and its own rate of
# growth. The checks find that some firms are noisier than others. Real data (see data/README.md).
family: gaussian
formula: log(invest) ~ I(year - 1945) + (I(year - 1945) | firm)
data: data/grunfeld.csv
