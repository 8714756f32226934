//! How each Git host cuts a listing into pages. Only the query of a link is followed, so a token is never sent elsewhere.

use reqwest::header::HeaderMap;
use serde_json::Value;
use url::Url;

use super::http::number;

/// Says where a page holds its entries, and how it leads to the next.
#[derive(Clone, Copy)]
pub enum Paging {
    /// GitHub, GitLab and Gitea answer with a bare list, and tell the rest in headers.
    Headers,
    BitbucketCloud,
    BitbucketServer,
    /// Most listings of Azure DevOps name a token while there is more.
    AzureToken,
    /// Its pull requests are read from an offset, until a page is empty.
    AzureOffset,
}

/// One page of a listing.
pub struct Page {
    pub entries: Vec<Value>,
    /// How many entries the host says that all pages have.
    pub total: Option<u64>,
    pub next: Option<Url>,
}

impl Paging {
    /// `None` if the answer is no page of this kind. `first` is the first page's URL, and `seen` counts the earlier entries.
    pub fn read(self, first: &Url, seen: usize, headers: &HeaderMap, mut body: Value) -> Option<Page> {
        let list = match self {
            Self::Headers => "",
            Self::BitbucketCloud | Self::BitbucketServer => "/values",
            Self::AzureToken | Self::AzureOffset => "/value",
        };
        let Value::Array(entries) = body.pointer_mut(list)?.take() else { return None };
        let (total, next) = match self {
            Self::Headers => {
                (number(headers, "x-total-count").or(number(headers, "x-total")), linked_page(first, headers))
            }
            Self::BitbucketCloud => {
                (body["size"].as_u64(), body["next"].as_str().map(|link| with_query_of(first, link)))
            }
            Self::BitbucketServer if body["isLastPage"].as_bool()? => (None, None),
            Self::BitbucketServer => (None, Some(with(first, "start", body["nextPageStart"].as_u64()?))),
            Self::AzureToken => {
                let token = headers.get("x-ms-continuationtoken").and_then(|token| token.to_str().ok());
                (None, token.filter(|token| !token.is_empty()).map(|token| with(first, "continuationToken", token)))
            }
            Self::AzureOffset if entries.is_empty() => (None, None),
            Self::AzureOffset => (None, Some(with(first, "$skip", seen + entries.len()))),
        };
        Some(Page { entries, total, next })
    }
}

fn linked_page(first: &Url, headers: &HeaderMap) -> Option<Url> {
    let mut links =
        headers.get_all("link").iter().filter_map(|link| link.to_str().ok()).flat_map(|link| link.split('<'));
    let link =
        links.find_map(|link| link.split_once('>').filter(|(_, about)| about.replace('"', "").contains("rel=next")));
    Some(match link {
        Some((target, _)) => with_query_of(first, target),
        None => with(first, "page", number(headers, "x-next-page")?),
    })
}

fn with_query_of(first: &Url, link: &str) -> Url {
    let mut url = first.clone();
    url.set_query(link.split_once('?').map(|(_, query)| query));
    url
}

fn with(first: &Url, name: &str, value: impl ToString) -> Url {
    let mut url = first.clone();
    url.query_pairs_mut().append_pair(name, &value.to_string());
    url
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn next(paging: Paging, body: Value) -> Option<Option<String>> {
        let first = Url::parse("https://git.test/list?size=2").unwrap();
        Some(paging.read(&first, 2, &HeaderMap::new(), body)?.next.map(String::from))
    }

    #[test]
    fn a_link_to_another_host_gives_only_its_query() {
        let page = json!({"values": [], "next": "https://other.test/steal?page=2"});
        assert_eq!(next(Paging::BitbucketCloud, page), Some(Some("https://git.test/list?page=2".into())));
    }

    #[test]
    fn a_page_that_does_not_say_how_it_goes_on_is_not_taken_for_the_last() {
        assert_eq!(next(Paging::BitbucketServer, json!({"values": [], "isLastPage": true})), Some(None));
        for page in [json!({"values": []}), json!({"values": [], "isLastPage": false}), json!({"isLastPage": true})] {
            assert_eq!(next(Paging::BitbucketServer, page), None);
        }
        assert_eq!(next(Paging::AzureOffset, json!({"message": "down"})), None);
    }
}
