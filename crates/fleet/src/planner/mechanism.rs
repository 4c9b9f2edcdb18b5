/// A part of the planner that a benchmark can turn off, to show what it is worth.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mechanism {
    /// Without it, the fleet grows to a slot for every task.
    Backlog,
    /// Without it, only workers that are empty are let go.
    Packing,
    /// Without it, spares are held for a minute.
    Holding,
    /// Without it, no slots are kept free.
    Headroom,
    /// Without it, nothing is launched ahead of the work.
    Timetable,
}

impl Mechanism {
    /// Every one.
    pub const ALL: [Self; 5] = [
        Self::Backlog,
        Self::Packing,
        Self::Holding,
        Self::Headroom,
        Self::Timetable,
    ];
}
