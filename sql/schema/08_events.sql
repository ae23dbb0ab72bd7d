-- One row for each refit and each alert.
create table events (
    model varchar not null,
    horizon varchar not null,
    as_of timestamp not null,
    kind varchar not null,  -- refit or alert
    cause varchar not null,
    detail varchar not null,
    delivered boolean not null  -- an alert stays false until its notification has gone out
);
