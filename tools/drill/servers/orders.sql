CREATE TABLE sales AS
SELECT id, id % 997 AS product, (id * 7919::bigint % 10000) / 100.0 AS price
FROM generate_series(0, 363999) AS id;
ALTER TABLE sales ADD PRIMARY KEY (id);

CREATE TABLE stock AS SELECT 1 AS product, 1000000000 AS units;

VACUUM ANALYZE;
