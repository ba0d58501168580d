#include "report/xml_build.h"

#include <string.h>

#include "base/memory.h"
#include "report/words.h"

mxml_node_t *xml_document(void)
{
    return or_exit(mxmlNewXML("1.0"));
}

mxml_node_t *xml_element(mxml_node_t *parent, const char *name)
{
    return or_exit(mxmlNewElement(parent, name));
}

__attribute__((format(printf, 1, 0))) static char *format_printable(const char *format, va_list args)
{
    AUTO_FREE char *text = xvasprintf(format, args);
    return printable(text);
}

void xml_leaf(mxml_node_t *parent, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = format_printable(format, args);
    va_end(args);
    or_exit(mxmlNewOpaque(xml_element(parent, name), text));
}

void xml_attribute(mxml_node_t *element, const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = format_printable(format, args);
    va_end(args);
    mxmlElementSetAttr(element, name, text);
}

static mxml_node_t *element_from(mxml_node_t *node)
{
    while (node && (mxmlGetType(node) != MXML_ELEMENT || strchr("!?", *mxmlGetElement(node))))
        node = mxmlGetNextSibling(node);
    return node;
}

mxml_node_t *xml_first(mxml_node_t *parent)
{
    return element_from(mxmlGetFirstChild(parent));
}

mxml_node_t *xml_next(mxml_node_t *element)
{
    return element_from(mxmlGetNextSibling(element));
}

static const char *indentation(mxml_node_t *element)
{
    static const char spaces[] = "                ";
    size_t width = 0;
    for (mxml_node_t *above = mxmlGetParent(element); mxmlGetParent(above); above = mxmlGetParent(above))
        width += 2;
    return spaces + strlen(spaces) - width;
}

static const char *white_space(mxml_node_t *element, int where)
{
    bool empty = !mxmlGetFirstChild(element);
    bool nested = xml_first(element);
    switch (where) {
    case MXML_WS_BEFORE_OPEN:
        return indentation(element);
    case MXML_WS_AFTER_OPEN:
        return nested || empty ? "\n" : NULL;
    case MXML_WS_BEFORE_CLOSE:
        return nested ? indentation(element) : NULL;
    default:
        return "\n";
    }
}

char *finish_xml(mxml_node_t *document)
{
    mxmlSetWrapMargin(0);
    char *text = or_exit(mxmlSaveAllocString(document, white_space));
    mxmlDelete(document);
    return text;
}
