-- A cache, which a run rebuilds from the other tables. One row for each saved state of a model.
create table states (
    model varchar not null,
    as_of timestamp not null,
    key varchar not null,  -- a hash of the method's version, the policy and the schedule
    state blob not null
);

-- One row for each model: a hash of what became known on each date, as its states saw it.
create table state_digests (
    model varchar not null,
    dates timestamp[] not null,
    digests ubigint[] not null
);
