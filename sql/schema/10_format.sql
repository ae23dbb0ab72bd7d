-- One row: the version of this schema.
create table format as select 2 as version;

-- One row for each file of sql/migrations that this warehouse has no more need of.
create table migrations (name varchar not null);
