"""What ``save`` may write beyond the predictor, and how it reports a disclosure of rows."""

import warnings
from dataclasses import dataclass

from ridgepath.estimators.disclosure import TrainingRowsError, TrainingRowsWarning


@dataclass(frozen=True)
class SaveOptions:
    """The arguments of ``save``. ``keep_rows=True`` has already been applied to the other two."""

    keep_path: bool
    keep_stream: bool | None
    keep_rows: bool

    def should_keep_stream(self, disclosure: str | None) -> bool:
        """Whether to save a stream. ``disclosure`` says how its state determines a row, if so."""
        if self.keep_stream is None and disclosure:
            raise TrainingRowsError(
                "The state that partial_fit continues from determines a training row. "
                f"{disclosure} Pass keep_stream=False to save the model without that state, or "
                "keep_stream=True to save it with the state."
            )
        return self.keep_stream is not False

    def warn_about_rows(self, reason: str) -> None:
        """Report that an opt-in part holds verbatim rows, unless ``keep_rows`` accepts that."""
        if not self.keep_rows:
            warnings.warn(
                f"The file will hold training rows. {reason} Pass keep_rows=True to accept that.",
                TrainingRowsWarning,
                skip_file_prefixes=(__file__.removesuffix("options.py"),),
            )
