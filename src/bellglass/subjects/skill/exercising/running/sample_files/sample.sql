SELECT name, amount FROM sales;
