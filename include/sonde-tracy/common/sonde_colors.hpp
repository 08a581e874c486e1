/* The names in tracy::Color, which are X11's. Sonde keeps no colours, so their values only differ
 * from each other. */
#ifndef SONDE_TRACY_COLORS_HPP
#define SONDE_TRACY_COLORS_HPP

/* clang-format off */
#define SONDE_SHADES_(name) name, name##1, name##2, name##3, name##4
#define SONDE_TEN_(name) \
    name##0, name##1, name##2, name##3, name##4, name##5, name##6, name##7, name##8, name##9
#define SONDE_LEVELS_(name) \
    SONDE_TEN_(name), SONDE_TEN_(name##1), SONDE_TEN_(name##2), SONDE_TEN_(name##3), \
    SONDE_TEN_(name##4), SONDE_TEN_(name##5), SONDE_TEN_(name##6), SONDE_TEN_(name##7), \
    SONDE_TEN_(name##8), SONDE_TEN_(name##9), name##100

namespace tracy
{
struct Color {
    enum ColorType {
        AliceBlue, Aqua, Beige, Black, BlanchedAlmond, BlueViolet, CornflowerBlue, Crimson,
        DarkBlue, DarkCyan, DarkGray, DarkGreen, DarkGrey, DarkKhaki, DarkMagenta, DarkRed,
        DarkSalmon, DarkSlateBlue, DarkSlateGrey, DarkTurquoise, DarkViolet, DimGray, DimGrey,
        FloralWhite, ForestGreen, Fuchsia, Gainsboro, GhostWhite, Gray, GreenYellow, Grey, Indigo,
        Lavender, LawnGreen, LightCoral, LightGoldenrodYellow, LightGray, LightGreen, LightGrey,
        LightSeaGreen, LightSlateBlue, LightSlateGray, LightSlateGrey, Lime, LimeGreen, Linen,
        MediumAquamarine, MediumBlue, MediumSeaGreen, MediumSlateBlue, MediumSpringGreen,
        MediumTurquoise, MediumVioletRed, MidnightBlue, MintCream, Moccasin, Navy, NavyBlue,
        OldLace, Olive, PaleGoldenrod, PapayaWhip, Peru, PowderBlue, RebeccaPurple, SaddleBrown,
        SandyBrown, Silver, SlateGrey, Teal, Violet, WebGray, WebGreen, WebGrey, WebMaroon,
        WebPurple, White, WhiteSmoke, X11Gray, X11Green, X11Grey, X11Maroon, X11Purple, YellowGreen,
        SONDE_SHADES_(AntiqueWhite), SONDE_SHADES_(Aquamarine), SONDE_SHADES_(Azure),
        SONDE_SHADES_(Bisque), SONDE_SHADES_(Blue), SONDE_SHADES_(Brown), SONDE_SHADES_(Burlywood),
        SONDE_SHADES_(CadetBlue), SONDE_SHADES_(Chartreuse), SONDE_SHADES_(Chocolate),
        SONDE_SHADES_(Coral), SONDE_SHADES_(Cornsilk), SONDE_SHADES_(Cyan),
        SONDE_SHADES_(DarkGoldenrod), SONDE_SHADES_(DarkOliveGreen), SONDE_SHADES_(DarkOrange),
        SONDE_SHADES_(DarkOrchid), SONDE_SHADES_(DarkSeaGreen), SONDE_SHADES_(DarkSlateGray),
        SONDE_SHADES_(DeepPink), SONDE_SHADES_(DeepSkyBlue), SONDE_SHADES_(DodgerBlue),
        SONDE_SHADES_(Firebrick), SONDE_SHADES_(Gold), SONDE_SHADES_(Goldenrod),
        SONDE_SHADES_(Green), SONDE_SHADES_(Honeydew), SONDE_SHADES_(HotPink),
        SONDE_SHADES_(IndianRed), SONDE_SHADES_(Ivory), SONDE_SHADES_(Khaki),
        SONDE_SHADES_(LavenderBlush), SONDE_SHADES_(LemonChiffon), SONDE_SHADES_(LightBlue),
        SONDE_SHADES_(LightCyan), SONDE_SHADES_(LightGoldenrod), SONDE_SHADES_(LightPink),
        SONDE_SHADES_(LightSalmon), SONDE_SHADES_(LightSkyBlue), SONDE_SHADES_(LightSteelBlue),
        SONDE_SHADES_(LightYellow), SONDE_SHADES_(Magenta), SONDE_SHADES_(Maroon),
        SONDE_SHADES_(MediumOrchid), SONDE_SHADES_(MediumPurple), SONDE_SHADES_(MistyRose),
        SONDE_SHADES_(NavajoWhite), SONDE_SHADES_(OliveDrab), SONDE_SHADES_(Orange),
        SONDE_SHADES_(OrangeRed), SONDE_SHADES_(Orchid), SONDE_SHADES_(PaleGreen),
        SONDE_SHADES_(PaleTurquoise), SONDE_SHADES_(PaleVioletRed), SONDE_SHADES_(PeachPuff),
        SONDE_SHADES_(Pink), SONDE_SHADES_(Plum), SONDE_SHADES_(Purple), SONDE_SHADES_(Red),
        SONDE_SHADES_(RosyBrown), SONDE_SHADES_(RoyalBlue), SONDE_SHADES_(Salmon),
        SONDE_SHADES_(SeaGreen), SONDE_SHADES_(Seashell), SONDE_SHADES_(Sienna),
        SONDE_SHADES_(SkyBlue), SONDE_SHADES_(SlateBlue), SONDE_SHADES_(SlateGray),
        SONDE_SHADES_(Snow), SONDE_SHADES_(SpringGreen), SONDE_SHADES_(SteelBlue),
        SONDE_SHADES_(Tan), SONDE_SHADES_(Thistle), SONDE_SHADES_(Tomato), SONDE_SHADES_(Turquoise),
        SONDE_SHADES_(VioletRed), SONDE_SHADES_(Wheat), SONDE_SHADES_(Yellow),
        SONDE_LEVELS_(Gray), SONDE_LEVELS_(Grey)
    };
};
} // namespace tracy
/* clang-format on */

#endif
