"""Student's t as a latent family, with its degrees of freedom estimated."""

from scipy.special import stdtr

from ordformula.families import LatentFamily, Shape, hookimpl


class Robit(LatentFamily):
    name = "robit"
    aliases = ("student_t",)
    shapes = (Shape("df", start=4.0, bounds=(0.2, 1e4), limits=(None, "normal"), special={1.0: "cauchy"}),)

    def cdf(self, z, df):
        return stdtr(df, z)


@hookimpl
def ordformula_families():
    return [Robit()]
