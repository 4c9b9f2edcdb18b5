//! The load of a worker fleet, measured from its queue's empty receives.
