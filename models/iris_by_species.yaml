# One regression for each species, with the slopes compared. Real data (see data/README.md).
family: gaussian
formula: sepal_length ~ center(sepal_width)     # centred on the mean of all three species
by: species
control: setosa
data: data/iris.csv
methods: [exact]
