-- One row for each date of a stream: the offsets in effect for forecasts issued from then on.
create table offset_tables (
    checkpoint integer not null,
    origin integer not null,
    as_of timestamp not null,
    served_version integer,  -- the version that a pin, hold or widening kept live instead
    offsets blob not null  -- MessagePack
);
