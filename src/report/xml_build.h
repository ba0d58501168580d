/* Building XML with Mini-XML. A parent owns what is added to it. */
#pragma once

#include <mxml.h>

mxml_node_t *xml_document(void);
mxml_node_t *xml_element(mxml_node_t *parent, const char *name);

/* An element that holds one line, made printable. */
__attribute__((format(printf, 3, 4))) void xml_leaf(mxml_node_t *parent, const char *name, const char *format, ...);
__attribute__((format(printf, 3, 4))) void xml_attribute(mxml_node_t *element, const char *name, const char *format,
                                                         ...);

/* Releases `document`. */
char *finish_xml(mxml_node_t *document);

/* The first child element, and the next sibling element; NULL when there is none. Comments are not elements. */
mxml_node_t *xml_first(mxml_node_t *parent);
mxml_node_t *xml_next(mxml_node_t *element);

#define XML_EACH(child, parent) for (mxml_node_t * (child) = xml_first(parent); (child); (child) = xml_next(child))
