# The paper's whole Table 2, with its published figures. Each data set is a reconstruction.
# Command: adame init table2 --study paper-table2 [--data FOLDER]
# Cost: about 2 CPU hours. The digits and Fashion-MNIST are downloaded unless FOLDER has them.
set:
  replicates: [0, 1, 2]
datasets:
  4v9: {recipe: paper-4v9, data: digits.parquet}
  1v7: {recipe: paper-1v7, data: digits.parquet}
  sentiment: {recipe: paper-sentiment, data: sentiment.parquet}
  fashion: {recipe: paper-fashion, data: fashion-mnist}
