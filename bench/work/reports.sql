-- One transaction of pgbench, which connects anew for each.
SELECT count(*) FROM (
    SELECT n % 997, string_agg(md5(n::text), ',' ORDER BY n DESC), jsonb_agg(n)
    FROM generate_series(1, 10000) n GROUP BY 1
) groups;
SELECT count(*) FROM information_schema.columns WHERE column_name ~ '^rel.*s$';
