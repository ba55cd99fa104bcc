"""The criteria without a discount, total and average reward, which need the model's graph analysed."""
