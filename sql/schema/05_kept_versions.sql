-- One row each time that a pin, a hold or a widening began or ceased to override a model's policy.
create table kept_versions (
    model varchar not null,
    since timestamp not null,  -- for forecasts issued from this time on
    version integer  -- the version that served them; null for the policy's own
);
