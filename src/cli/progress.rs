//! What a terminal shows while a recording is read, and the warnings after it.

use crate::profile::Progress;

#[derive(Default)]
pub(super) struct Reporter {
    #[cfg(feature = "progress")]
    bar: Option<indicatif::ProgressBar>,
}

impl Reporter {
    /// The bar appears only if standard error is a terminal, and only once the work has proved long.
    pub(super) fn with_bar() -> Self {
        Self {
            #[cfg(feature = "progress")]
            bar: Some(indicatif::ProgressBar::no_length().with_finish(indicatif::ProgressFinish::AndClear)),
        }
    }
}

impl Progress for Reporter {
    #[cfg(feature = "progress")]
    fn advance(&mut self, bytes: u64, total: Option<u64>) {
        const QUIET_MILLISECONDS: u128 = 500;
        let Some(bar) =
            self.bar.as_ref().filter(|bar| !bar.is_hidden() && bar.elapsed().as_millis() > QUIET_MILLISECONDS)
        else {
            return;
        };
        if bar.position() == 0 {
            let template = if total.is_some() {
                "reading {wide_bar} {bytes}/{total_bytes}, {eta} left"
            } else {
                "reading {bytes}"
            };
            bar.set_style(indicatif::ProgressStyle::with_template(template).expect("the templates are valid"));
            bar.set_length(total.unwrap_or(u64::MAX));
        }
        bar.set_position(bytes);
    }

    #[cfg(not(feature = "progress"))]
    fn advance(&mut self, _: u64, _: Option<u64>) {}

    fn finish(&mut self, warnings: &[String]) {
        // Dropping the bar clears it.
        *self = Self::default();
        warnings.iter().for_each(|warning| super::remark(format_args!("warning: {warning}")));
    }
}
