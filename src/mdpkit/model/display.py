"""The one route from a model or a result to the views, taken only when a notebook asks."""


class Displayed:
    def _repr_html_(self) -> str:
        from mdpkit.views.notebook import html

        return html(self)
