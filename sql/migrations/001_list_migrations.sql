-- From format 1 to format 2, first step: a list of the migrations that have been applied.
create table migrations (name varchar not null);

update format set version = 2;
