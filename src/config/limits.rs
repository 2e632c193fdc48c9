//! The limits on input files.

/// What a file may hold.
#[derive(Clone, Copy, Debug)]
pub struct InputLimits {
    pub record_bytes: usize,
    pub depth: usize,
    pub columns: usize,
    /// How many times its size an archive may hold.
    pub expansion: u64,
}

impl Default for InputLimits {
    fn default() -> Self {
        Self { record_bytes: 16 << 20, depth: 256, columns: 16_384, expansion: 200 }
    }
}
