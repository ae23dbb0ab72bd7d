-- One row: the version of this schema.
create table format as select 1 as version;
