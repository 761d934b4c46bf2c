"""Colours. Good and bad are blue and vermilion, which stay apart without colour vision. See also style.css."""

from typing import Any

# Charts use one set for both themes, so they are right from the first frame and when the theme changes.
LINE = "#4c7fe0"
BAND = "rgba(76, 127, 224, 0.16)"
BAD = "#e2562b"
WARN = "#c98a12"
QUIET = "#8a93a3"
GRID = "rgba(138, 147, 163, 0.18)"

THEME: dict[str, Any] = {
    "theme.font": "sans-serif",  # these three are the fonts that Streamlit ships, so none is fetched from elsewhere
    "theme.headingFont": "sans-serif",
    "theme.codeFont": "monospace",
    "theme.baseFontSize": 15,
    "theme.baseRadius": "7px",
    "theme.showWidgetBorder": True,
    "theme.light.primaryColor": "#2f5fc4",
    "theme.light.backgroundColor": "#f7f8fa",
    "theme.light.secondaryBackgroundColor": "#ffffff",
    "theme.light.textColor": "#1a2030",
    "theme.light.borderColor": "#dde1e8",
    "theme.dark.primaryColor": "#3f6dcf",
    "theme.dark.backgroundColor": "#0f1218",
    "theme.dark.secondaryBackgroundColor": "#171b24",
    "theme.dark.textColor": "#e4e7ee",
    "theme.dark.borderColor": "#2b3240",
}
