# Which of eleven measurements predict a wine's alcohol? All 2,048 subsets of them are fitted
# exactly and averaged. Real data (see data/README.md).
family: gaussian
formula: alcohol ~ . - cultivar - proline
data: data/wine.csv
methods: [exact]
studies: [subsets]
